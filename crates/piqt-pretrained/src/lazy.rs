//! A model that is opened when it is first needed.

use std::sync::{Arc, Mutex};

use anyhow::Result;

/// A value that is loaded on first use, and then shared.
pub struct Lazy<T>(Mutex<Option<Arc<T>>>);

impl<T> Default for Lazy<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T: Send + Sync> Lazy<T> {
    /// Other threads wait for the one that opens it. After a failure the next call tries again.
    pub fn get(&self, open: impl FnOnce() -> Result<T> + Send) -> Result<Arc<T>> {
        let mut held = self.0.lock().expect("no holder panics");
        if let Some(model) = &*held {
            return Ok(model.clone());
        }
        // In a pool of its own and from outside any other, whose threads may all be waiting here.
        let pool = rayon::ThreadPoolBuilder::new().num_threads(rayon::current_num_threads()).build()?;
        let opened = std::thread::scope(|scope| scope.spawn(|| pool.install(open)).join());
        Ok(held.insert(Arc::new(opened.expect("opening does not panic")?)).clone())
    }
}
