//! Arrow's types of single value, as text or as numbers.

use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::temporal_conversions::timestamp_s_to_datetime;
use arrow_array::types::{
    Date32Type, Date64Type, Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type,
    Float16Type, Float32Type, Float64Type, Int64Type, TimestampMicrosecondType,
    TimestampMillisecondType, TimestampNanosecondType, TimestampSecondType,
};
use arrow_array::{Array, Float32Array, StringArray, downcast_integer};
use arrow_schema::{ArrowError, DataType, Field, TimeUnit};

use crate::error::Result;
use crate::input::values::json::Fields;
use crate::input::values::years::year_at;

pub fn unusable(kind: &DataType) -> ArrowError {
    ArrowError::CastError(format!("a column of type {kind} can't be used here"))
}

/// The values as numbers, if their type allows. A null holds NaN, since in a list it has no mark.
pub fn to_numbers(array: &dyn Array) -> Option<Float32Array> {
    macro_rules! narrowed {
        ($kind:ty, $narrow:expr) => {
            array.as_primitive::<$kind>().unary::<_, Float32Type>($narrow)
        };
        ($kind:ty) => {
            narrowed!($kind, |value| value as f32)
        };
    }
    let numbers = downcast_integer! {
        array.data_type() => (narrowed),
        DataType::Float16 => narrowed!(Float16Type, |value| value.to_f32()),
        DataType::Float32 => array.as_primitive().clone(),
        DataType::Float64 => narrowed!(Float64Type),
        DataType::Boolean => array.as_boolean().iter().map(|bit| bit.map(f32::from)).collect(),
        _ => return None,
    };
    let filled = || numbers.iter().map(|number| number.unwrap_or(f32::NAN)).collect();
    Some(if numbers.null_count() == 0 {
        numbers
    } else {
        Float32Array::new(filled(), numbers.nulls().cloned())
    })
}

/// The values as text. `declared` is the field as its writer knew it, with a time's zone or period.
pub fn to_texts(array: &dyn Array, declared: &Field) -> Result<StringArray, ArrowError> {
    macro_rules! digits {
        ($kind:ty) => {{
            let mut texts = StringBuilder::with_capacity(array.len(), 8 * array.len());
            let mut digits = itoa::Buffer::new();
            array
                .as_primitive::<$kind>()
                .iter()
                .for_each(|value| texts.append_option(value.map(|value| digits.format(value))));
            texts.finish()
        }};
    }
    macro_rules! spelled {
        ($kind:ty, $spell:expr) => {
            array.as_primitive::<$kind>().iter().map(|value| value.and_then($spell)).collect()
        };
    }
    macro_rules! decimal {
        ($kind:ty) => {{
            let values = array.as_primitive::<$kind>();
            (0..array.len())
                .map(|at| array.is_valid(at).then(|| values.value_as_string(at)))
                .collect()
        }};
    }
    let zone = match declared.data_type() {
        DataType::Timestamp(_, zone) => zone.as_deref(),
        _ => None,
    };
    let time = |per_second: i64| move |time: i64| Some(date_in(time.div_euclid(per_second), zone));
    if let (Some(unit), DataType::Int64) = (period_unit(declared), array.data_type()) {
        return Ok(spelled!(Int64Type, |period| Some(period_start(period, &unit))));
    }
    Ok(downcast_integer! {
        array.data_type() => (digits),
        DataType::Null => StringArray::new_null(array.len()),
        DataType::Utf8 => array.as_string().clone(),
        DataType::LargeUtf8 => array.as_string::<i64>().iter().collect(),
        DataType::Utf8View => array.as_string_view().iter().collect(),
        DataType::Binary => from_bytes(array.as_binary::<i32>().iter())?,
        DataType::LargeBinary => from_bytes(array.as_binary::<i64>().iter())?,
        DataType::BinaryView => from_bytes(array.as_binary_view().iter())?,
        DataType::FixedSizeBinary(16) => array.as_fixed_size_binary().iter().map(|bytes| bytes.map(uuid)).collect(),
        DataType::Boolean => array.as_boolean().iter().map(|bit| bit.map(|bit| bit.to_string())).collect(),
        DataType::Float16 => spelled!(Float16Type, |value| float(value.to_f64())),
        DataType::Float32 => spelled!(Float32Type, |value| float(value.into())),
        DataType::Float64 => spelled!(Float64Type, float),
        DataType::Decimal32(..) => decimal!(Decimal32Type),
        DataType::Decimal64(..) => decimal!(Decimal64Type),
        DataType::Decimal128(..) => decimal!(Decimal128Type),
        DataType::Decimal256(..) => decimal!(Decimal256Type),
        DataType::Date32 => spelled!(Date32Type, |days| Some(date(i64::from(days) * DAY))),
        DataType::Date64 => spelled!(Date64Type, |time| Some(date(time.div_euclid(1000)))),
        DataType::Timestamp(TimeUnit::Second, _) => spelled!(TimestampSecondType, time(1)),
        DataType::Timestamp(TimeUnit::Millisecond, _) => spelled!(TimestampMillisecondType, time(1000)),
        DataType::Timestamp(TimeUnit::Microsecond, _) => spelled!(TimestampMicrosecondType, time(1_000_000)),
        DataType::Timestamp(TimeUnit::Nanosecond, _) => spelled!(TimestampNanosecondType, time(1_000_000_000)),
        other => return Err(unusable(other)),
    })
}

fn from_bytes<'a>(
    values: impl Iterator<Item = Option<&'a [u8]>>,
) -> Result<StringArray, ArrowError> {
    values.map(|bytes| Ok(bytes.map(str::from_utf8).transpose()?)).collect()
}

/// pandas turns integers into floats when one is missing, and that one into NaN.
fn float(value: f64) -> Option<String> {
    (!value.is_nan()).then(|| value.to_string())
}

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;

/// The date so many seconds after 1970 began, with the time unless that is midnight.
fn date(seconds: i64) -> String {
    let time = timestamp_s_to_datetime(seconds)
        .map_or("a date out of range".into(), |time| time.to_string());
    time.trim_end_matches(" 00:00:00").into()
}

/// The [`date`] in a time zone. The offset of a named zone is not known, which matters only for a day.
fn date_in(seconds: i64, zone: Option<&str>) -> String {
    let Some(zone) = zone.filter(|zone| !zone.ends_with("UTC")) else { return date(seconds) };
    let offset = zone.split_once(':').and_then(|(hours, minutes)| {
        let sign = if hours.starts_with('-') { -1 } else { 1 };
        Some(
            i64::from(hours.parse::<i8>().ok()?) * HOUR
                + sign * i64::from(minutes.parse::<u8>().ok()?) * 60,
        )
    });
    let [earliest, latest] = [-12, 14].map(|hours| year_at(seconds.saturating_add(hours * HOUR)));
    match offset {
        None if earliest != latest => format!("a time near New Year in {zone}"),
        _ => date(seconds.saturating_add(offset.unwrap_or(0))),
    }
}

/// The unit of a column of pandas' periods, such as `M` or `Q-DEC`.
fn period_unit(declared: &Field) -> Option<String> {
    let details = declared
        .extension_type_metadata()
        .filter(|_| declared.extension_type_name() == Some("pandas.period"))?;
    Some(Fields::of(details).text("freq").into())
}

/// The date or year of a period, which pandas counts from 1970.
fn period_start(period: i64, unit: &str) -> String {
    let year = |per_year: i64| period.div_euclid(per_year).saturating_add(1970).to_string();
    match unit.split('-').next().unwrap_or(unit) {
        "Y" | "A" => year(1),
        "Q" => year(4),
        "M" => year(12),
        "D" => date(period.saturating_mul(DAY)),
        _ => format!("a period of unit {unit}"),
    }
}

fn uuid(bytes: &[u8]) -> String {
    let digits = |range: std::ops::Range<usize>| {
        bytes[range].iter().map(|byte| format!("{byte:02x}")).collect::<String>()
    };
    [0..4, 4..6, 6..8, 8..10, 10..16].map(digits).join("-")
}
