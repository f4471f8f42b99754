//! Filters on their way between Python and the core.
//!
//! In both directions a tree is a flat list of tuples, one for each node, with each node before its
//! operands. `_FilterStep` in `_native.pyi` lists the tuples, and `floeberg.filters.steps` is the
//! Python half of this file.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, make_array};
use arrow_data::ArrayData;
use arrow_pyarrow::PyArrowType;
use floeberg_core::Error;
use floeberg_core::filter::{
    self, Condition, Expr, Form, Leaf, Literal, Op, Operand, Predicate, Sign, Term, Tree,
};
use floeberg_core::plan::Plan;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyFloat, PyInt, PyList, PyString, PyTuple};

use crate::call::{call, translate};

/// One node of a tree.
pub type Step<'py> = Bound<'py, PyTuple>;

/// A filter that is bound to a schema.
#[pyclass(frozen, module = "floeberg._native")]
pub struct Filter(pub filter::Filter);

#[pymethods]
impl Filter {
    #[getter]
    fn always_true(&self) -> bool {
        self.0.is_true()
    }

    fn steps<'py>(&self, py: Python<'py>) -> PyResult<Vec<Step<'py>>> {
        write_steps(py, &self.0)
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }
}

/// The values of an `IN`, in an Arrow array that the core made.
///
/// Python holds the array through this, and converts it only on demand. To hand it to pyarrow and
/// back would take about as long as a warm plan does.
#[pyclass(frozen, module = "floeberg._native")]
pub struct PackedValues(ArrayRef);

#[pymethods]
impl PackedValues {
    fn to_arrow(&self) -> PyArrowType<ArrayData> {
        PyArrowType(self.0.to_data())
    }
}

/// Builds the expression that the steps describe.
pub fn expression<'py>(py: Python<'py>, steps: &[Step<'py>]) -> PyResult<Expr<'static>> {
    read_node(py, &mut steps.iter(), 0)
}

/// Reads one node and its operands. `depth` is the level of nesting that the node has if it needs
/// parentheses, which is 0 only at the root. This recurses, so leaves are read in another function.
fn read_node<'py>(
    py: Python<'py>,
    steps: &mut std::slice::Iter<Step<'py>>,
    mut depth: usize,
) -> PyResult<Expr<'static>> {
    let mut negated = false;
    let expr = loop {
        let step = steps.next().ok_or_else(|| malformed(py, "end"))?;
        let kind = step.get_item(0)?;
        let kind = kind.cast::<PyString>()?.to_str()?;
        if matches!(kind, "and" | "or" | "text") {
            filter::check_depth(depth).map_err(|error| translate(py, &error))?;
        }
        match kind {
            "not" => (negated, depth) = (!negated, depth.max(1)),
            "and" | "or" => {
                let mut parts = Vec::new();
                for _ in 0..step.get_item(1)?.extract::<usize>()? {
                    parts.push(read_node(py, steps, depth + 1)?);
                }
                break Expr::Join { and: kind == "and", parts };
            }
            _ => break read_leaf(kind, step, depth)?,
        }
    };
    Ok(if negated { Expr::Not(Box::new(expr)) } else { expr })
}

#[inline(never)]
fn read_leaf(kind: &str, step: &Step, depth: usize) -> PyResult<Expr<'static>> {
    let py = step.py();
    let text_at = |index| text(&step.get_item(index)?);
    let op = match kind {
        "constant" => return Ok(Expr::Const(step.get_item(1)?.extract()?)),
        "text" => return Ok(Expr::Text { text: text_at(1)?.into(), depth }),
        "column" => Op::Bare,
        "compare" => {
            let sign = Sign::from_symbol(&text_at(2)?).ok_or_else(|| malformed(py, "operator"))?;
            Op::Compare(sign, Operand { literal: read_literal(&step.get_item(3)?)?, at: 0 })
        }
        "in" => {
            let values = step.get_item(2)?;
            Op::InArray(match values.cast::<PackedValues>() {
                Ok(packed) => packed.get().0.clone(),
                Err(_) => make_array(values.extract::<PyArrowType<_>>()?.0),
            })
        }
        "is_null" => Op::IsNull,
        "is_nan" => Op::IsNan,
        "like" => Op::Like { pattern: text_at(2)?.into(), escape: step.get_item(3)?.extract()? },
        "starts_with" => Op::StartsWith(text_at(2)?.into()),
        _ => return Err(malformed(py, "step")),
    };
    let names = step.get_item(1)?.cast_into::<PyTuple>()?;
    let path = names.iter().map(|name| Ok(text(&name)?.into())).collect::<PyResult<_>>()?;
    Ok(Expr::Term(Box::new(Term { path, at: 0, op })))
}

/// Reads a literal as `floeberg.filters.literals.encode` gives it.
fn read_literal(value: &Bound<PyAny>) -> PyResult<Literal<'static>> {
    if let Some(literal) = read_builtin(value)? {
        return Ok(literal);
    }
    let (tag, content): (Bound<PyString>, Bound<PyAny>) = value.extract()?;
    Ok(match tag.to_str()? {
        "date" => Literal::Date(content.extract()?),
        "time" => Literal::Time(content.extract()?),
        "timestamp" => Literal::Timestamp { nanos: content.extract()?, zoned: false },
        "timestamptz" => Literal::Timestamp { nanos: content.extract()?, zoned: true },
        "decimal" => Literal::Written(Form::Number, text(&content)?.into()),
        "uuid" => Literal::Uuid(content.extract()?),
        _ => return Err(malformed(value.py(), "literal")),
    })
}

/// Reads None, or a value whose type is exactly `int`, `str`, `float`, `bytes` or `bool`.
#[inline(always)]
fn read_builtin(value: &Bound<PyAny>) -> PyResult<Option<Literal<'static>>> {
    let py = value.py();
    Ok(Some(if value.is_exact_instance_of::<PyInt>() {
        match value.extract() {
            Ok(integer) => Literal::Integer(integer),
            Err(_) => {
                let digits = value.str().map_err(|_| refused(py, "an integer has too many digits"));
                Literal::Written(Form::Number, digits?.to_string().into())
            }
        }
    } else if value.is_exact_instance_of::<PyString>() {
        Literal::String(text(value)?.into())
    } else if let Ok(float) = value.cast_exact::<PyFloat>() {
        if float.value().is_nan() {
            return Err(refused(py, "NaN equals nothing; use is_nan()"));
        }
        Literal::Float(float.value())
    } else if let Ok(bytes) = value.cast_exact::<PyBytes>() {
        Literal::Binary(bytes.as_bytes().to_vec().into())
    } else if let Ok(boolean) = value.cast_exact::<PyBool>() {
        Literal::Boolean(boolean.is_true())
    } else if value.is_none() {
        Literal::Null
    } else {
        return Ok(None);
    }))
}

fn text(value: &Bound<PyAny>) -> PyResult<String> {
    let text = value.cast::<PyString>()?.to_str();
    Ok(text.map_err(|_| refused(value.py(), "the filter is not valid Unicode"))?.into())
}

fn refused(py: Python<'_>, why: &str) -> PyErr {
    translate(py, &Error::filter(why))
}

fn malformed(py: Python<'_>, what: &str) -> PyErr {
    translate(py, &Error::internal(format!("unexpected {what} in the steps of a filter")))
}

/// Packs Python values into Arrow arrays. `encode` is called for those that are not built in.
#[pyfunction]
pub fn pack_literals(
    values: &Bound<PyList>,
    encode: &Bound<PyAny>,
) -> PyResult<(Vec<PackedValues>, Vec<usize>)> {
    let mut literals = Vec::with_capacity(values.len());
    for value in values {
        literals.push(match read_builtin(&value)? {
            Some(literal) => literal,
            None => read_literal(&encode.call1((value,))?)?,
        });
    }
    let (arrays, left_out) = call(values.py(), move || filter::pack(&literals))?;
    Ok((arrays.into_iter().map(PackedValues).collect(), left_out))
}

/// The distinct residuals of a range of tasks, and for each task the index of its own.
pub fn residuals<'py>(
    py: Python<'py>,
    plan: &Plan,
    range: std::ops::Range<usize>,
) -> PyResult<(Vec<Vec<Step<'py>>>, Vec<usize>)> {
    let (distinct, indexes) = call(py, || {
        // Every residual is the plan's filter without some of its leaves, so those that are left
        // identify it.
        let (mut distinct, mut known) = (Vec::new(), HashMap::new());
        let index_of = |residual: filter::Filter| {
            let leaves = residual.leaves().into_iter().map(|leaf| Arc::as_ptr(leaf).addr());
            *known.entry((residual.is_true(), leaves.collect::<Vec<_>>())).or_insert_with(|| {
                distinct.push(residual);
                distinct.len() - 1
            })
        };
        let indexes = plan.tasks_in(range).map(|task| task.residual()).map(index_of).collect();
        Ok((distinct, indexes))
    })?;
    let steps = distinct.iter().map(|residual| write_steps(py, residual));
    Ok((steps.collect::<PyResult<_>>()?, indexes))
}

fn write_steps<'py>(py: Python<'py>, filter: &filter::Filter) -> PyResult<Vec<Step<'py>>> {
    let conditions = filter.replace(&mut |leaf| Leaf::conditions(leaf));
    let (mut steps, mut pending) = (Vec::new(), vec![&conditions]);
    while let Some(node) = pending.pop() {
        match node {
            Tree::Const(value) => steps.push(("constant", value).into_pyobject(py)?),
            Tree::And(parts) | Tree::Or(parts) => {
                let kind = if matches!(node, Tree::And(_)) { "and" } else { "or" };
                steps.push((kind, parts.len()).into_pyobject(py)?);
                pending.extend(parts.iter().rev());
            }
            Tree::Leaf(condition) => {
                if condition.negated {
                    steps.push(("not",).into_pyobject(py)?);
                }
                steps.push(write_condition(py, condition)?);
            }
        }
    }
    Ok(steps)
}

fn write_condition<'py>(py: Python<'py>, condition: &Condition) -> PyResult<Step<'py>> {
    let column = &condition.leaf.column;
    let (path, ty) = (PyTuple::new(py, &column.path)?, &column.ty);
    match condition.predicate {
        Predicate::IsNull => ("is_null", path).into_pyobject(py),
        Predicate::IsNan => ("is_nan", path).into_pyobject(py),
        Predicate::Compare(sign, value) => {
            let literal = write_literal(py, Literal::of(value, ty))?;
            ("compare", path, sign.symbol(), literal).into_pyobject(py)
        }
        Predicate::In(set) => {
            // The values of one column have one type, so they all fit in one array.
            let literals: Vec<_> = set.iter().map(|value| Literal::of(value, ty)).collect();
            let (arrays, _) = call(py, || filter::pack(&literals))?;
            ("in", path, PackedValues(arrays[0].clone())).into_pyobject(py)
        }
        Predicate::StartsWith(prefix) => {
            ("starts_with", path, String::from_utf8_lossy(prefix)).into_pyobject(py)
        }
        Predicate::Like(pattern) => {
            ("like", path, pattern, pattern.contains('\\').then_some('\\')).into_pyobject(py)
        }
    }
}

/// Writes a literal as `floeberg.filters.literals.decode` takes it.
fn write_literal<'py>(py: Python<'py>, literal: Literal) -> PyResult<Bound<'py, PyAny>> {
    match literal {
        Literal::Boolean(value) => value.into_bound_py_any(py),
        Literal::Integer(value) => value.into_bound_py_any(py),
        Literal::Float(value) => value.into_bound_py_any(py),
        Literal::String(text) => text.into_bound_py_any(py),
        Literal::Binary(bytes) => bytes.into_bound_py_any(py),
        Literal::Decimal { .. } => ("decimal", literal.to_string()).into_bound_py_any(py),
        Literal::Uuid(bytes) => ("uuid", bytes).into_bound_py_any(py),
        Literal::Date(days) => ("date", days).into_bound_py_any(py),
        Literal::Time(nanos) => ("time", nanos).into_bound_py_any(py),
        Literal::Timestamp { nanos, zoned } => {
            (if zoned { "timestamptz" } else { "timestamp" }, nanos).into_bound_py_any(py)
        }
        Literal::Null | Literal::Written(..) => Err(malformed(py, "literal")),
    }
}
