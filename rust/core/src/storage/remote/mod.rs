//! The stores for locations that are not on this machine.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Location, Store};
use crate::{Error, Result};

pub struct Stores;

impl Stores {
    pub fn new(_properties: HashMap<String, String>) -> Self {
        Self
    }

    pub fn get(&self, location: &Location) -> Result<Arc<dyn Store>> {
        let scheme = &location.scheme;
        Err(Error::Unsupported(format!("cannot reach {location}: no store for {scheme}://")))
    }
}
