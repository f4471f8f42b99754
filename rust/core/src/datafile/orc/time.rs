//! Converts ORC's dates and timestamps, which depend on the writer's calendar and time zone.

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, Offset, TimeZone};
use chrono_tz::{OffsetComponents, Tz};

use crate::{Error, Result};

const DAY: i64 = 86_400;
/// 1582-10-15, before which the hybrid calendar is the Julian one.
pub const FIRST_GREGORIAN_DAY: i64 = -141_427;
/// The starts of three years, in seconds since 1970.
const YEAR_1900: i64 = -2_208_988_800;
const YEAR_2015: i64 = 1_420_070_400;
const YEAR_2090: i64 = 3_786_912_000;

/// Returns the day that has the same year, month and day in the proleptic Gregorian calendar as
/// this one has in the hybrid calendar.
pub fn proleptic(day: i64) -> i64 {
    if day >= FIRST_GREGORIAN_DAY {
        return day;
    }
    // Years start on 1 March here, so that a leap day is the last of its year.
    let year = (4 * (day + 719_470) + 3).div_euclid(1461);
    day + 2 - year.div_euclid(100) + year.div_euclid(400)
}

#[derive(Clone, Copy)]
enum Zone {
    /// Seconds east of Greenwich.
    Fixed(i64),
    Named(Tz),
}

/// The abbreviations that Java accepts as zones, and that the time zone database lacks.
const JAVA_ZONES: [(&str, Tz); 25] = [
    ("ACT", Tz::Australia__Darwin),
    ("AET", Tz::Australia__Sydney),
    ("AGT", Tz::America__Argentina__Buenos_Aires),
    ("ART", Tz::Africa__Cairo),
    ("AST", Tz::America__Anchorage),
    ("BET", Tz::America__Sao_Paulo),
    ("BST", Tz::Asia__Dhaka),
    ("CAT", Tz::Africa__Harare),
    ("CNT", Tz::America__St_Johns),
    ("CST", Tz::America__Chicago),
    ("CTT", Tz::Asia__Shanghai),
    ("EAT", Tz::Africa__Addis_Ababa),
    ("ECT", Tz::Europe__Paris),
    ("IET", Tz::America__Indiana__Indianapolis),
    ("IST", Tz::Asia__Kolkata),
    ("JST", Tz::Asia__Tokyo),
    ("MIT", Tz::Pacific__Apia),
    ("NET", Tz::Asia__Yerevan),
    ("NST", Tz::Pacific__Auckland),
    ("PLT", Tz::Asia__Karachi),
    ("PNT", Tz::America__Phoenix),
    ("PRT", Tz::America__Puerto_Rico),
    ("PST", Tz::America__Los_Angeles),
    ("SST", Tz::Pacific__Guadalcanal),
    ("VST", Tz::Asia__Ho_Chi_Minh),
];

impl Zone {
    fn named(name: &str) -> Option<Self> {
        let offset = ["GMT", "UTC", "UT"].iter().find_map(|prefix| name.strip_prefix(prefix));
        match offset.unwrap_or(name.trim_start_matches("Etc/")) {
            "" | "Z" | "UTC" | "GMT" => Some(Self::Fixed(0)),
            // Java keeps these fixed, though the time zone database links them to cities.
            "EST" => Some(Self::Fixed(-5 * 3600)),
            "MST" => Some(Self::Fixed(-7 * 3600)),
            "HST" => Some(Self::Fixed(-10 * 3600)),
            offset if offset.contains(':') => Some(Self::Fixed(
                offset.parse::<chrono::FixedOffset>().ok()?.local_minus_utc().into(),
            )),
            _ => {
                let short = || JAVA_ZONES.iter().find(|(id, _)| *id == name).map(|(_, zone)| *zone);
                name.parse().ok().or_else(short).map(Self::Named)
            }
        }
    }
}

/// Turns the two stored numbers of a timestamp into the time that the writer's clock showed.
pub struct Clock {
    zone: Zone,
    /// The instant from which stored seconds count: the start of 2015 in the writer's zone.
    epoch: i64,
    is_java: bool,
    is_hybrid: bool,
}

impl Clock {
    /// `zone` is empty for instants, and in files that are too old to record one. That means UTC.
    pub fn new(zone: &str, is_java: bool, is_hybrid: bool) -> Result<Self> {
        let zone = Zone::named(zone).ok_or_else(|| {
            Error::unsupported(format!("its timestamps are in the unknown time zone {zone:?}"))
        })?;
        let clock = Self { zone, epoch: 0, is_java, is_hybrid };
        let offset = |at| clock.offset(at).unwrap_or(0);
        Ok(Self { epoch: YEAR_2015 - offset(YEAR_2015 - offset(YEAR_2015)), ..clock })
    }

    pub fn is_utc(&self) -> bool {
        matches!(self.zone, Zone::Fixed(0))
    }

    #[inline]
    fn offset(&self, instant: i64) -> Option<i64> {
        let zone = match self.zone {
            Zone::Fixed(offset) => return Some(offset),
            Zone::Named(zone) => zone,
        };
        let utc = |at| DateTime::from_timestamp(at, 0).map(|at| at.naive_utc());
        if self.is_java && instant < YEAR_1900 {
            // `java.util.TimeZone` has no history before 1900, and uses today's standard time.
            let now = zone.offset_from_utc_datetime(&utc(YEAR_2090)?);
            return Some(
                (now.base_utc_offset() + now.dst_offset().min(Default::default())).num_seconds(),
            );
        }
        let at = utc(instant)?;
        let at = if instant < YEAR_2090 { at } else { in_known_year(at)? };
        Some(zone.offset_from_utc_datetime(&at).fix().local_minus_utc().into())
    }

    /// Returns micro- or nanoseconds since 1970, or `None` if that is out of range.
    #[inline]
    pub fn time(&self, seconds: i64, fraction: i64, in_nanos: bool) -> Option<i64> {
        // The low three bits say how many zeros were dropped from the end of the nanoseconds.
        const SCALES: [i64; 8] =
            [1, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
        let nanos = (fraction >> 3).checked_mul(SCALES[fraction as usize & 7])?;
        let instant = seconds.checked_add(self.epoch)?;
        // Writers round the milliseconds towards zero to get the seconds.
        let instant = instant.checked_sub(i64::from(instant < 0 && nanos > 999_999))?;
        let mut local = instant.checked_add(self.offset(instant)?)?;
        if self.is_hybrid && local < FIRST_GREGORIAN_DAY * DAY {
            local = proleptic(local.div_euclid(DAY)).checked_mul(DAY)? + local.rem_euclid(DAY);
        }
        let (per_second, part) =
            if in_nanos { (1_000_000_000, nanos) } else { (1_000_000, nanos.div_euclid(1000)) };
        (i128::from(local) * per_second + i128::from(part)).try_into().ok()
    }
}

/// The compiled time zone database ends before 2100. Later years follow the same rules, so this
/// moves a time to a known year that has the same weekdays.
fn in_known_year(at: NaiveDateTime) -> Option<NaiveDateTime> {
    let shape = |year| NaiveDate::from_yo_opt(year, 1).map(|day| (day.weekday(), day.leap_year()));
    let wanted = shape(at.year());
    at.with_year((2060..2088).find(|year| shape(*year) == wanted)?)
}
