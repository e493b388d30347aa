//! The most frequent items of a stream, by the Space-Saving algorithm of Metwally and others.

use std::collections::HashMap;
use std::hash::Hash;

/// Counting takes constant time, and the memory is that of `capacity` items.
pub struct Ranking<T> {
    capacity: usize,
    /// From the highest weight to the lowest.
    rows: Vec<Row<T>>,
    row_of: HashMap<T, usize>,
    first_row_with: HashMap<u64, usize>,
}

struct Row<T> {
    item: T,
    weight: u64,
    /// The weight of the item that this one displaced, which bounds the error of its count.
    inherited: u64,
}

impl<T: Clone + Eq + Hash> Ranking<T> {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, rows: Vec::new(), row_of: HashMap::new(), first_row_with: HashMap::new() }
    }

    pub fn count(&mut self, item: &T) {
        let row = self.row_of.get(item).copied().unwrap_or_else(|| self.admit(item));
        let weight = self.rows[row].weight;
        // Moving the row to the front of those with its weight keeps the order when the weight grows.
        let first = self.first_row_with[&weight];
        self.rows.swap(row, first);
        for moved in [row, first] {
            *self.row_of.get_mut(&self.rows[moved].item).expect("each row is indexed") = moved;
        }
        self.rows[first].weight += 1;
        self.first_row_with.entry(weight + 1).or_insert(first);
        match self.rows.get(first + 1) {
            Some(next) if next.weight == weight => self.first_row_with.insert(weight, first + 1),
            _ => self.first_row_with.remove(&weight),
        };
    }

    /// Returns each item with a lower bound of its count.
    pub fn iter(&self) -> impl Iterator<Item = (&T, u64)> {
        self.rows.iter().map(|row| (&row.item, row.weight - row.inherited))
    }

    /// Puts a new item in the last row, displacing the one there if the ranking is full. Returns the row.
    fn admit(&mut self, item: &T) -> usize {
        let is_full = self.rows.len() == self.capacity;
        let displaced = self.rows.pop_if(|_| is_full).inspect(|row| _ = self.row_of.remove(&row.item));
        let (weight, row) = (displaced.map_or(0, |row| row.weight), self.rows.len());
        self.rows.push(Row { item: item.clone(), weight, inherited: weight });
        self.row_of.insert(item.clone(), row);
        self.first_row_with.entry(weight).or_insert(row);
        row
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use rand::prelude::*;

    use super::*;

    #[test]
    fn counts_are_exact_while_all_fit_and_the_frequent_are_never_lost() {
        let mut rng = StdRng::seed_from_u64(1);
        for kinds in [50, 5000] {
            let stream = (0..20_000).map(|_| {
                if rng.random_ratio(1, 4) { rng.random_range(0..3) } else { rng.random_range(0..kinds) }
            });
            let (stream, mut ranking) = (stream.collect_vec(), Ranking::new(50));
            stream.iter().for_each(|item| ranking.count(item));

            let truth = stream.iter().counts();
            let missed_max = if kinds == 50 { 0 } else { stream.len() / 50 };
            assert!(
                ranking.iter().all(
                    |(item, count)| (count as usize..=count as usize + missed_max).contains(&truth[item])
                )
            );
            assert_eq!(ranking.iter().take(3).map(|(item, _)| *item).sorted().collect_vec(), [0, 1, 2]);
            assert!(ranking.rows.is_sorted_by(|a, b| a.weight >= b.weight));
            assert!(ranking.row_of.len() == 50 && ranking.first_row_with.len() <= 50);
        }
    }
}
