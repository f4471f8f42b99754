//! Trees of `AND` and `OR`, and the verdicts that statistics give on them.

use std::fmt;

use crate::Result;

#[derive(Clone, Debug)]
pub enum Tree<L> {
    Const(bool),
    And(Vec<Tree<L>>),
    Or(Vec<Tree<L>>),
    Leaf(L),
}

/// What is known of the rows of a manifest, file, row group or page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub enum Verdict {
    Never,
    Maybe,
    Always,
}

impl<L> Tree<L> {
    pub fn is_true(&self) -> bool {
        matches!(self, Self::Const(true))
    }

    pub fn is_false(&self) -> bool {
        matches!(self, Self::Const(false))
    }

    /// The `AND` or the `OR` of the parts, flattened and without constants.
    pub fn join(and: bool, parts: impl IntoIterator<Item = Self>) -> Self {
        let mut kept = Vec::new();
        for part in parts {
            match part {
                Self::Const(value) if value == and => {}
                Self::Const(_) => return part,
                Self::And(inner) if and => kept.extend(inner),
                Self::Or(inner) if !and => kept.extend(inner),
                other => kept.push(other),
            }
        }
        match kept.len() {
            0 | 1 => kept.pop().unwrap_or(Self::Const(and)),
            _ if and => Self::And(kept),
            _ => Self::Or(kept),
        }
    }

    /// Puts a tree in the place of each leaf.
    pub fn replace<M>(&self, with: &mut impl FnMut(&L) -> Tree<M>) -> Tree<M> {
        match self {
            Self::Const(value) => Tree::Const(*value),
            Self::Leaf(leaf) => with(leaf),
            Self::And(parts) => Tree::join(true, parts.iter().map(|part| part.replace(with))),
            Self::Or(parts) => Tree::join(false, parts.iter().map(|part| part.replace(with))),
        }
    }

    /// Stands for a leaf once its verdict is in.
    pub fn decided(verdict: Verdict, leaf: impl FnOnce() -> L) -> Self {
        match verdict {
            Verdict::Maybe => Self::Leaf(leaf()),
            _ => Self::Const(verdict == Verdict::Always),
        }
    }

    pub fn leaves(&self) -> Vec<&L> {
        let (mut found, mut pending) = (Vec::new(), vec![self]);
        while let Some(tree) = pending.pop() {
            match tree {
                Self::Const(_) => {}
                Self::Leaf(leaf) => found.push(leaf),
                Self::And(parts) | Self::Or(parts) => pending.extend(parts.iter().rev()),
            }
        }
        found
    }

    /// The verdicts on `items` things, given each leaf's.
    pub fn judge(
        &self,
        items: usize,
        of_leaf: &mut impl FnMut(&L) -> Result<Vec<Verdict>>,
    ) -> Result<Vec<Verdict>> {
        let (parts, and) = match self {
            Self::Const(true) => return Ok(vec![Verdict::Always; items]),
            Self::Const(false) => return Ok(vec![Verdict::Never; items]),
            Self::Leaf(leaf) => return of_leaf(leaf),
            Self::And(parts) => (parts, true),
            Self::Or(parts) => (parts, false),
        };
        let mut verdicts = Self::Const(and).judge(items, of_leaf)?;
        for part in parts {
            for (verdict, other) in verdicts.iter_mut().zip(part.judge(items, of_leaf)?) {
                *verdict = if and { other.min(*verdict) } else { other.max(*verdict) };
            }
        }
        Ok(verdicts)
    }
}

impl<L: fmt::Display> fmt::Display for Tree<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (parts, word) = match self {
            Self::Const(value) => return f.write_str(if *value { "TRUE" } else { "FALSE" }),
            Self::Leaf(leaf) => return leaf.fmt(f),
            Self::And(parts) => (parts, " AND "),
            Self::Or(parts) => (parts, " OR "),
        };
        for (index, part) in parts.iter().enumerate() {
            f.write_str(if index == 0 { "" } else { word })?;
            match part {
                Self::And(_) | Self::Or(_) => write!(f, "({part})")?,
                _ => part.fmt(f)?,
            }
        }
        Ok(())
    }
}
