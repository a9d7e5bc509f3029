//! One run's values along an axis, and several runs' as a band.

/// The most points in a curve that is drawn.
const MAX_POINTS: usize = 150;

/// `[x, y]`, in order of x.
pub struct Curve(pub Vec<[f64; 2]>);

/// `[x, mean, standard deviation]`, in order of x.
pub type Band = Vec<[f64; 3]>;

pub fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

/// The sample's, or zero for one value.
pub fn deviation(values: &[f64]) -> f64 {
    let centre = mean(values.iter().copied());
    (values.iter().map(|value| (value - centre).powi(2)).sum::<f64>() / (values.len().max(2) - 1) as f64)
        .sqrt()
}

impl Curve {
    /// Neighbours are averaged until few enough are left.
    pub fn thinned(points: &[[f64; 2]]) -> Self {
        let chunks = points.chunks(points.len().div_ceil(MAX_POINTS).max(1));
        Self(chunks.map(|chunk| [0, 1].map(|axis| mean(chunk.iter().map(|point| point[axis])))).collect())
    }

    /// Interpolated, and `None` past either end.
    pub fn at(&self, x: f64) -> Option<f64> {
        let after = self.0.partition_point(|point| point[0] < x);
        let [right, high] = *self.0.get(after)?;
        if right == x {
            return Some(high);
        }
        let [left, low] = self.0[after.checked_sub(1)?];
        Some(low + (high - low) * (x - left) / (right - left))
    }
}

/// The band spans what all the curves do, so that it never jumps where one of them ends.
pub fn band(curves: &[Curve]) -> Band {
    let curves = Vec::from_iter(curves.iter().filter(|curve| !curve.0.is_empty()));
    let mut places = Vec::from_iter(curves.iter().flat_map(|curve| &curve.0).map(|point| point[0]));
    places.sort_by(f64::total_cmp);
    places.dedup();
    let across = |x: f64| {
        let values = curves.iter().map(|curve| curve.at(x)).collect::<Option<Vec<_>>>()?;
        Some([x, mean(values.iter().copied()), deviation(&values)])
    };
    places.into_iter().filter_map(across).collect()
}
