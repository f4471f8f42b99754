//! One test of one column.

use std::fmt;
use std::sync::Arc;

use super::lex::is_plain_name;
use super::{Filter, Tree};
use crate::transform::Transform;
use crate::types::{Column, Datum, Type, Value, text};

/// A test of ordinary values: those that are neither null nor NaN.
#[derive(Clone, Debug)]
pub enum Test {
    Any,
    Below {
        bound: Value,
        inclusive: bool,
    },
    /// Sorted and distinct.
    In(Vec<Value>),
    StartsWith(Vec<u8>),
    /// A `LIKE` pattern in which a backslash escapes.
    Like(String),
}

impl Test {
    pub fn one_of(mut values: Vec<Value>) -> Self {
        values.sort_unstable_by(|a, b| a.datum().total_cmp(&b.datum()));
        values.dedup_by(|a, b| a.datum() == b.datum());
        Self::In(values)
    }
}

#[derive(Clone, Debug)]
pub struct Leaf {
    pub column: Arc<Column>,
    /// Applied to the column first. Filter text can only say identity.
    pub transform: Transform,
    pub test: Test,
    /// Whether the ordinary values that match are those that fail the test.
    pub negated: bool,
    pub matches_null: bool,
    pub matches_nan: bool,
}

impl Leaf {
    /// Matches the ordinary values that pass the test, and nothing else.
    pub fn new(column: Arc<Column>, test: Test) -> Self {
        let transform = Transform::Identity;
        Self { column, transform, test, negated: false, matches_null: false, matches_nan: false }
    }

    /// Matches just these values, null and NaN among them.
    pub fn among(column: Arc<Column>, values: impl IntoIterator<Item = Option<Value>>) -> Self {
        let (mut ordinary, mut matches_null, mut matches_nan) = (Vec::new(), false, false);
        for value in values {
            match value {
                None => matches_null = true,
                Some(value) if value.datum().is_nan() => matches_nan = true,
                Some(value) => ordinary.push(value),
            }
        }
        Self { matches_null, matches_nan, ..Self::new(column, Test::one_of(ordinary)) }
    }

    pub fn into_filter(mut self) -> Filter {
        self.matches_nan &= self.column.ty.is_float();
        if matches!(&self.test, Test::In(values) if values.is_empty()) {
            (self.test, self.negated) = (Test::Any, !self.negated);
        }
        match self.test {
            Test::Any if self.negated && !self.matches_null && !self.matches_nan => {
                Tree::Const(false)
            }
            _ => Tree::Leaf(Arc::new(self)),
        }
    }

    /// The type of the values that the test sees.
    pub fn ty(&self) -> Type {
        self.transform.result_type(&self.column.ty).unwrap_or(Type::Unknown)
    }

    fn subject(&self) -> String {
        let step = |name: &String| match is_plain_name(name) {
            true => name.clone(),
            false => format!("\"{}\"", name.replace('"', "\"\"")),
        };
        let path = self.column.path.iter().map(step).collect::<Vec<_>>().join(".");
        match &self.transform {
            Transform::Identity => path,
            transform => format!("{transform}({path})"),
        }
    }

    /// The test as SQL, and whether NaN satisfies that SQL.
    fn comparison(&self, name: &str) -> (Option<String>, bool) {
        let (ty, not) = (self.ty(), if self.negated { "NOT " } else { "" });
        let show = |value: &Value| literal(value.datum(), &ty);
        let like = |pattern: &str| {
            let escape = if pattern.contains('\\') { " ESCAPE '\\'" } else { "" };
            format!("{name} {not}LIKE {}{escape}", quoted(pattern))
        };
        let sql = match &self.test {
            Test::Any if self.negated => return (None, false),
            Test::Any if ty.is_float() && !self.matches_nan => format!("{name} IS NOT NAN"),
            Test::Any => return (Some(format!("{name} IS NOT NULL")), true),
            Test::Below { bound, inclusive } => {
                let signs = [["<", "<="], [">=", ">"]];
                let sign = signs[usize::from(self.negated)][usize::from(*inclusive)];
                format!("{name} {sign} {}", show(bound))
            }
            Test::In(values) if values.len() == 1 => {
                format!("{name} {} {}", if self.negated { "!=" } else { "=" }, show(&values[0]))
            }
            Test::In(values) => {
                format!(
                    "{name} {not}IN ({})",
                    values.iter().map(show).collect::<Vec<_>>().join(", ")
                )
            }
            Test::StartsWith(prefix) => {
                let prefix = String::from_utf8_lossy(prefix).replace('\\', "\\\\");
                like(&(prefix.replace('%', "\\%").replace('_', "\\_") + "%"))
            }
            Test::Like(pattern) => like(pattern),
        };
        (Some(sql), self.negated && matches!(self.test, Test::In(_)))
    }
}

/// Filter text that means the same.
impl fmt::Display for Leaf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.subject();
        let (mut sql, takes_nan) = self.comparison(&name);
        if takes_nan && !self.matches_nan && self.column.ty.is_float() {
            sql = sql.map(|sql| format!("({sql} AND {name} IS NOT NAN)"));
        }
        let nan = (self.matches_nan && !takes_nan).then(|| format!("{name} IS NAN"));
        let null = self.matches_null.then(|| format!("{name} IS NULL"));
        match &[sql, nan, null].into_iter().flatten().collect::<Vec<_>>()[..] {
            [only] => f.write_str(only),
            parts => write!(f, "({})", parts.join(" OR ")),
        }
    }
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

fn literal(value: Datum, ty: &Type) -> String {
    let shown = text::show(value, ty);
    match (ty, value) {
        (_, Datum::Float(number)) if number.is_infinite() => quoted(&shown),
        (Type::Binary | Type::Fixed(_), _) => format!("X'{shown}'"),
        (Type::Date | Type::Time | Type::Timestamp { .. } | Type::String | Type::Uuid, _) => {
            quoted(&shown)
        }
        _ => shown,
    }
}
