"""Reading a table: scans, their plans, and the metadata tables."""

from floeberg.scan.explain import Explanation
from floeberg.scan.inspect import Inspect
from floeberg.scan.plan import DataFile, FileScanTask, ScanPlan
from floeberg.scan.scan import Scan
from floeberg.scan.split import ScanSplit

__all__ = ["DataFile", "Explanation", "FileScanTask", "Inspect", "Scan", "ScanPlan", "ScanSplit"]
