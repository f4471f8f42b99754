//! Trees of `AND` and `OR`, and how the verdicts on their leaves combine.

use std::fmt;

use crate::Result;

/// A tree of `AND` and `OR` over leaves of type `L`. It has no `NOT`.
#[derive(Clone, Debug)]
pub enum Tree<L> {
    /// `TRUE` or `FALSE`. [`Tree::join`] leaves a constant only at the root.
    Const(bool),
    /// Every part holds.
    And(Vec<Tree<L>>),
    /// At least one part holds.
    Or(Vec<Tree<L>>),
    /// A single test.
    Leaf(L),
}

/// Whether the rows of an item match. An item is a manifest, a file, a row group or a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub enum Verdict {
    /// No row matches, so the item can be skipped.
    Never,
    /// The rows must be tested.
    Maybe,
    /// Every row matches.
    Always,
}

impl<L> Tree<L> {
    /// Whether the tree is the constant `TRUE`.
    pub fn is_true(&self) -> bool {
        matches!(self, Self::Const(true))
    }

    /// Whether the tree is the constant `FALSE`.
    pub fn is_false(&self) -> bool {
        matches!(self, Self::Const(false))
    }

    /// The `AND` or the `OR` of the parts, with nested joins of the same kind flattened and with
    /// constants folded.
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

    /// Replaces each leaf with a tree, and simplifies the result as [`Self::join`] does.
    pub fn replace<'a, M>(&'a self, with: &mut impl FnMut(&'a L) -> Tree<M>) -> Tree<M> {
        match self {
            Self::Const(value) => Tree::Const(*value),
            Self::Leaf(leaf) => with(leaf),
            Self::And(parts) => Tree::join(true, parts.iter().map(|part| part.replace(with))),
            Self::Or(parts) => Tree::join(false, parts.iter().map(|part| part.replace(with))),
        }
    }

    /// A constant if the verdict settles the leaf, and otherwise the leaf itself.
    pub fn decided(verdict: Verdict, leaf: impl FnOnce() -> L) -> Self {
        match verdict {
            Verdict::Maybe => Self::Leaf(leaf()),
            _ => Self::Const(verdict == Verdict::Always),
        }
    }

    /// The leaves, from left to right.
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

    /// The tree's verdict on each of `items` items. `of_leaf` gives a leaf's verdict on each.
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
