//! Checks that dependencies run one way, as import-linter does for the Python package.
//!
//! Each top-level module of the core may use only the modules that `lib.rs` declares above it, and
//! no files may use each other in a circle. A file uses another if it names an item that the other
//! defines, directly or through a re-export. Calling a method does not name an item.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// The segments of a path. The path of a module is counted from the root of its crate.
type Segments = Vec<String>;

/// What one source file declares and names.
#[derive(Default)]
struct Module {
    /// The modules of `mod name;`, in order.
    children: Vec<String>,
    /// The path that each imported name stands for.
    imports: BTreeMap<String, Segments>,
    macros: Vec<String>,
    paths: Vec<Segments>,
}

impl Module {
    fn scan(&mut self, tokens: TokenStream) {
        let tokens: Vec<TokenTree> = tokens.into_iter().collect();
        let mut rest = &tokens[..];
        while let [first, after @ ..] = rest {
            rest = match (first, after) {
                (TokenTree::Group(group), _) => {
                    self.scan(group.stream());
                    after
                }
                (TokenTree::Ident(word), [name, body, after @ ..]) if word == "mod" => {
                    // An inline module holds unit tests, which may use anything.
                    self.children.extend(is(body, ';').then(|| name.to_string()));
                    after
                }
                (TokenTree::Ident(word), [_, name, after @ ..]) if word == "macro_rules" => {
                    self.macros.push(name.to_string());
                    after
                }
                (TokenTree::Ident(word), _) if word == "use" => self.path(after, Vec::new(), true),
                (TokenTree::Ident(_), [a, b, ..]) if is(a, ':') && is(b, ':') => {
                    self.path(rest, Vec::new(), false)
                }
                _ => after,
            };
        }
    }

    /// Records the path or `use` tree at the start of `tokens`, and returns the tokens after it.
    fn path<'a>(
        &mut self,
        tokens: &'a [TokenTree],
        mut path: Segments,
        is_use: bool,
    ) -> &'a [TokenTree] {
        let mut rest = tokens;
        match tokens {
            [TokenTree::Group(group), after @ ..] if group.delimiter() == Delimiter::Brace => {
                let branches: Vec<TokenTree> = group.stream().into_iter().collect();
                for branch in branches.split(|token| is(token, ',')).filter(|b| !b.is_empty()) {
                    self.path(branch, path.clone(), is_use);
                }
                return after;
            }
            [TokenTree::Ident(name), after @ ..] => {
                path.extend((name != "self").then(|| name.to_string()));
                match after {
                    [a, b, after @ ..] if is(a, ':') && is(b, ':') => {
                        return self.path(after, path, is_use);
                    }
                    _ => rest = after,
                }
            }
            [star, ..] if is(star, '*') => path.push("*".into()),
            _ => {}
        }
        let name = match rest {
            [TokenTree::Ident(word), alias, ..] if word == "as" => Some(alias.to_string()),
            _ => path.last().cloned(),
        };
        self.imports.extend(name.filter(|_| is_use).map(|name| (name, path.clone())));
        self.paths.push(path);
        rest
    }
}

fn is(token: &TokenTree, character: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == character)
}

struct Crate(BTreeMap<Segments, Module>);

impl Crate {
    /// Takes each file's path below `src`, and its text.
    fn new<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let parse = |(file, text): (&str, &str)| {
            let steps = file.trim_end_matches(".rs").split(['/', '\\']);
            let path = steps.filter(|step| !matches!(*step, "lib" | "mod")).map(String::from);
            let mut module = Module::default();
            module.scan(text.parse().unwrap());
            (path.collect(), module)
        };
        Self(files.into_iter().map(parse).collect())
    }

    fn read(src: &str) -> Self {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(src);
        let (mut files, mut pending) = (Vec::new(), vec![root.clone()]);
        while let Some(path) = pending.pop() {
            if path.is_dir() {
                pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                let name = path.strip_prefix(&root).unwrap().display().to_string();
                files.push((name, std::fs::read_to_string(&path).unwrap()));
            }
        }
        Self::new(files.iter().map(|(name, text)| (name.as_str(), text.as_str())))
    }

    /// Returns the module that defines the item which `path` names when it is written in `from`.
    /// A path that names a module, or an item of another crate, gives `None` or `from` itself.
    fn resolve(&self, from: &[String], path: &[String]) -> Option<Segments> {
        let (first, rest) = path.split_first()?;
        let module = self.0.get(from)?;
        if first == "crate" {
            self.resolve(&[], rest)
        } else if first == "super" {
            self.resolve(from.split_last()?.1, rest)
        } else if module.children.contains(first) {
            self.resolve(&[from, &path[..1]].concat(), rest)
        } else if let Some(target) = module.imports.get(first).filter(|to| to[0] != *first) {
            self.resolve(from, &[target, rest].concat())
        } else {
            // An exported macro is named at the root, wherever it is defined.
            let owner = self.0.iter().find(|(_, m)| from.is_empty() && m.macros.contains(first));
            Some(owner.map_or(from, |(path, _)| path).to_vec())
        }
    }

    fn used_by(&self, from: &Segments) -> BTreeSet<Segments> {
        let used = self.0[from].paths.iter().filter_map(|path| self.resolve(from, path));
        used.filter(|to| to != from).collect()
    }

    /// Describes each file outside the layers of `lib.rs`, and each use of a later layer.
    fn layer_violations(&self) -> Vec<String> {
        let layers = &self.0[&Vec::new()].children;
        let layer = |path: &Segments| layers.iter().position(|name| path.first() == Some(name));
        let mut found = Vec::new();
        for from in self.0.keys().filter(|path| !path.is_empty()) {
            let name = from.join("::");
            if layer(from).is_none() {
                found.push(format!("{name} is in no module of lib.rs"));
            }
            let later = self.used_by(from).into_iter().filter(|to| layer(to) > layer(from));
            found.extend(later.map(|to| format!("{name} uses {}", to.join("::"))));
        }
        found
    }

    /// Describes at least one circle in each group of files that use each other.
    fn circles(&self) -> Vec<String> {
        let (mut done, mut found) = (BTreeSet::new(), Vec::new());
        self.0.keys().for_each(|path| self.search(path, &mut Vec::new(), &mut done, &mut found));
        found
    }

    fn search(
        &self,
        at: &Segments,
        trail: &mut Vec<String>,
        done: &mut BTreeSet<Segments>,
        found: &mut Vec<String>,
    ) {
        let name = at.join("::");
        if let Some(start) = trail.iter().position(|earlier| *earlier == name) {
            found.push(format!("{} -> {name}", trail[start..].join(" -> ")));
        } else if done.insert(at.clone()) {
            trail.push(name);
            self.used_by(at).iter().for_each(|next| self.search(next, trail, done, found));
            trail.pop();
        }
    }
}

#[test]
fn each_module_of_the_core_uses_only_those_above_it() {
    let violations = Crate::read("src").layer_violations();
    assert!(violations.is_empty(), "{violations:#?}");
}

#[test]
fn no_files_use_each_other_in_a_circle() {
    let circles = ["src", "../bindings/src", "../fuzz/src"].map(|src| Crate::read(src).circles());
    assert!(circles.iter().all(Vec::is_empty), "{circles:#?}");
}

#[test]
fn a_use_of_a_later_module_is_found_however_it_is_spelled() {
    let violations = |low: &str| {
        let high = "pub fn f() {} #[macro_export] macro_rules! m { () => {} }";
        let root = "mod low; mod high; pub use high::f;";
        Crate::new([("lib.rs", root), ("low.rs", low), ("high.rs", high)]).layer_violations()
    };
    for low in [
        "use crate::high::f;",
        "use crate::{high::{self as h}}; fn g() { h::f() }",
        "fn g() { super::high::f() }",
        "use crate::high::*;",
        "use crate::f;",
        "use crate::m;",
    ] {
        assert_eq!(violations(low), ["low uses high"], "{low}");
    }
    assert!(violations("/// [`crate::high::f`]\nconst A: &str = \"crate::high::f\";").is_empty());
}

#[test]
fn a_module_that_is_missing_from_the_list_is_found() {
    let files = [("lib.rs", "mod a;"), ("a.rs", ""), ("b/mod.rs", "")];
    assert_eq!(Crate::new(files).layer_violations(), ["b is in no module of lib.rs"]);
}

#[test]
fn a_circle_is_found_through_a_re_export() {
    let circles = |y: &str| {
        let parent = "mod x; mod y; pub use x::X; pub use y::Y; struct Shared;";
        let x = "use super::Y; pub struct X;";
        Crate::new([("lib.rs", "mod a;"), ("a/mod.rs", parent), ("a/x.rs", x), ("a/y.rs", y)])
            .circles()
    };
    assert!(circles("pub struct Y;").is_empty());
    assert_eq!(circles("pub struct Y(super::X);"), ["a::x -> a::y -> a::x"]);
    assert_eq!(circles("pub struct Y(super::Shared);"), ["a -> a::x -> a::y -> a"]);
}
