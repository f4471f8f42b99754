"""The list of storage settings agrees with the manual."""

import re
from pathlib import Path

from floeberg.storage.known import STORAGE_KEYS, STORAGE_PREFIXES


def test_every_setting_in_the_manual_is_known():
    manual = (Path(__file__).parents[2] / "docs/storage.md").read_text()
    named = set(re.findall(r"`((?:s3|client|gcs|adls|hdfs)\.[a-z][\w.-]+)[`=<]", manual))
    assert len(named) > 30
    assert {key for key in named - STORAGE_KEYS if not key.startswith(STORAGE_PREFIXES)} == set()
