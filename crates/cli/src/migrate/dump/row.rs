use std::collections::BTreeMap;

use model::config::Md5;

/// The columns of one row that are read.
pub struct Row {
    /// The line of the statement that inserted the row.
    pub line: usize,
    values: BTreeMap<&'static str, String>,
}

impl Row {
    pub fn new(line: usize) -> Self {
        Self { line, values: BTreeMap::new() }
    }

    /// `text` is `None` for a value that only MySQL could compute. That is an error, except for `id` and
    /// `md5`.
    pub fn set(&mut self, column: &'static str, text: Option<String>) -> Result<(), String> {
        match text {
            Some(text) => _ = self.values.insert(column, text),
            None if ["id", "md5"].contains(&column) => _ = self.values.remove(column),
            None => return Err(format!("a row's {column} is not UTF-8 text, or is computed")),
        }
        Ok(())
    }

    /// Empty for `NULL`, and for a column that is left out.
    pub fn text(&self, column: &str) -> &str {
        self.values.get(column).map_or("", String::as_str)
    }

    pub fn has_values_of(&self, other: &Self) -> bool {
        self.values == other.values
    }

    pub fn matches_stored_md5(&self) -> bool {
        Md5::claimed(self.text("md5")) == Some(Md5::of(self.text("content").as_bytes()))
    }
}
