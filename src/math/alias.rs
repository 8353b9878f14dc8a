//! Constant-time draws from a fixed distribution (Walker's alias method).

use super::random::Random;

/// A column of the table: keep its own index below `threshold`, else take `other`.
#[derive(Clone, Copy)]
struct Column {
    threshold: f32,
    other: u32,
}

/// A distribution over `0..len`, at 8 bytes an item and no more while it is built.
pub struct Alias(Vec<Column>);

impl Alias {
    /// The distribution proportional to `weights`, or `None` if they are all zero.
    pub fn new(weights: impl Iterator<Item = f32>) -> Option<Self> {
        let mut columns: Vec<_> =
            weights.zip(0..).map(|(threshold, other)| Column { threshold, other }).collect();
        let total: f64 = columns.iter().map(|column| f64::from(column.threshold)).sum();
        if total <= 0.0 {
            return None;
        }
        let scale = columns.len() as f64 / total;
        for column in &mut columns {
            column.threshold = (f64::from(column.threshold) * scale) as f32;
        }

        // One sweep over the light columns and one over the heavy: no work lists. A heavy column
        // that has given away its excess is topped up from the next heavy one.
        let next_heavy = |columns: &[Column], from: usize| {
            (from..columns.len()).find(|&index| columns[index].threshold >= 1.0)
        };
        let Some(mut heavy) = next_heavy(&columns, 0) else { return Some(Self(columns)) };
        let mut left = f64::from(columns[heavy].threshold);
        for light in 0..columns.len() {
            if columns[light].threshold >= 1.0 || columns[light].other as usize != light {
                continue;
            }
            columns[light].other = heavy as u32;
            left -= 1.0 - f64::from(columns[light].threshold);
            while left < 1.0 {
                let Some(next) = next_heavy(&columns, heavy + 1) else { break };
                columns[heavy] = Column { threshold: left as f32, other: next as u32 };
                left += f64::from(columns[next].threshold) - 1.0;
                heavy = next;
            }
        }
        Some(Self(columns))
    }

    /// One more than the greatest draw.
    pub fn outcomes(&self) -> usize {
        self.0.len()
    }

    /// One draw.
    #[inline]
    pub fn sample(&self, random: &mut Random) -> u32 {
        let bits = random.bits();
        let wide = u128::from(bits) * self.0.len() as u128;
        let (index, fraction) = ((wide >> 64) as usize, (wide as u64 >> 40) as f32);
        let column = self.0[index];
        let stays = fraction < column.threshold * (1 << 24) as f32;
        std::hint::select_unpredictable(stays, index as u32, column.other)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases(200))]
        #[test]
        fn the_table_holds_the_exact_distribution(
            weights in prop::collection::vec(prop_oneof![Just(0.0f32), 0.1f32..2.0, 5f32..90.0], 1..40)
        ) {
            let total: f32 = weights.iter().sum();
            let Some(Alias(columns)) = Alias::new(weights.iter().copied()) else {
                prop_assert_eq!(total, 0.0);
                return Ok(());
            };
            let mut mass = vec![0.0; weights.len()];
            for (index, column) in columns.iter().enumerate() {
                mass[index] += column.threshold.min(1.0);
                mass[column.other as usize] += 1.0 - column.threshold.min(1.0);
            }
            for (mass, weight) in mass.iter().zip(&weights) {
                prop_assert!((mass / weights.len() as f32 - weight / total).abs() < 1e-5);
            }
        }
    }
}
