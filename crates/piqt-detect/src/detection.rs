//! From every patch's box to the few that are objects.

/// The least score that counts as found, as in the model's own examples.
pub const THRESHOLD: f32 = 0.1;
/// Two boxes are of one object if they share more than this of their union.
const SAME: f32 = 0.5;
/// Fingertips are at the very edge of a gripper's box, so they count this far outside it.
const MARGIN: f32 = 0.02;

/// The model's output, with a row for each patch.
pub struct Predictions {
    /// The centre's x and y, the width and the height, as shares of the picture.
    pub boxes: Vec<[f32; 4]>,
    /// One a phrase.
    pub logits: Vec<Vec<f32>>,
}

/// A box in which a phrase was found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Detection {
    /// An index into the phrases that were asked for.
    pub phrase: usize,
    /// Left, top, right and bottom, as shares of the picture.
    pub edges: [f32; 4],
    /// From 0 to 1.
    pub score: f32,
}

impl Detection {
    /// The box's middle.
    pub fn centre(&self) -> [f32; 2] {
        [0, 1].map(|axis| self.edges[axis].midpoint(self.edges[axis + 2]))
    }

    fn touches(&self, point: [f32; 2]) -> bool {
        (0..2).all(|axis| (self.edges[axis] - MARGIN..=self.edges[axis + 2] + MARGIN).contains(&point[axis]))
    }

    fn is_same_object(&self, other: &Self) -> bool {
        let area = |[left, top, right, bottom]: [f32; 4]| (right - left).max(0.0) * (bottom - top).max(0.0);
        let (a, b) = (self.edges, other.edges);
        let shared = area([a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]);
        shared > SAME * (area(a) + area(b) - shared)
    }
}

impl Predictions {
    /// Each phrase's objects that score at least `threshold`, the best first.
    pub fn detections(&self, threshold: f32) -> Vec<Detection> {
        let all = self.boxes.iter().zip(&self.logits).flat_map(|(&[x, y, width, height], logits)| {
            let edges = [x - width / 2.0, y - height / 2.0, x + width / 2.0, y + height / 2.0];
            logits.iter().enumerate().map(move |(phrase, logit)| Detection {
                phrase,
                edges: edges.map(|edge| edge.clamp(0.0, 1.0)),
                score: 1.0 / (1.0 + (-logit).exp()),
            })
        });
        let mut all = Vec::from_iter(all.filter(|found| found.score >= threshold));
        all.sort_by(|a, b| b.score.total_cmp(&a.score));
        let mut by_phrase = vec![Vec::<Detection>::new(); self.logits[0].len()];
        all.retain(|found| {
            let kept = &mut by_phrase[found.phrase];
            let is_new = !kept.iter().any(|better| better.is_same_object(found));
            kept.extend(is_new.then_some(*found));
            is_new
        });
        all
    }

    /// One object for each phrase, or none. An object goes to the phrase that it suits best. A box round
    /// the fingertips is passed over, since the model often takes a gripper for a can.
    pub fn one_each(&self, threshold: f32, gripper: Option<[f32; 2]>) -> Vec<Option<Detection>> {
        let mut chosen = vec![None::<Detection>; self.logits[0].len()];
        for found in self.detections(threshold) {
            if !gripper.is_some_and(|tips| found.touches(tips))
                && !chosen.iter().flatten().any(|taken| taken.is_same_object(&found))
            {
                chosen[found.phrase].get_or_insert(found);
            }
        }
        chosen
    }
}
