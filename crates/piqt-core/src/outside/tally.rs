//! The running mean, deviation and range of some numbers.

/// Running statistics of one value.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    count: f64,
    mean: f64,
    /// The sum of squared deviations.
    squares: f64,
    range: Option<[f32; 2]>,
}

impl Tally {
    /// Takes in a value.
    pub fn add(&mut self, value: f32) {
        let deviation = f64::from(value) - self.mean;
        self.count += 1.0;
        self.mean += deviation / self.count;
        self.squares += deviation * (f64::from(value) - self.mean);
        self.range = Some(self.range.map_or([value; 2], |[low, high]| [low.min(value), high.max(value)]));
    }

    /// Of the values so far.
    pub fn mean(&self) -> f32 {
        self.mean as f32
    }

    /// Their standard deviation.
    pub fn deviation(&self) -> f32 {
        (self.squares / self.count).sqrt() as f32
    }

    /// Zeros, if there were no numbers.
    pub fn range(&self) -> [f32; 2] {
        self.range.unwrap_or_default()
    }
}
