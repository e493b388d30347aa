//! One table of Nacos, as the statements so far have left it.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::change::Change;
use super::insert::{Insert, OnDuplicate};
use super::row::Row;
use super::schema::Schema;
use super::statements::Statement;

const UPDATES_DUPLICATE: &str = "its row exists, and ON DUPLICATE KEY UPDATE is not followed";

pub struct Table {
    schema: &'static Schema,
    /// The columns from `CREATE TABLE`, if the script has one.
    pub columns: Option<Vec<String>>,
    pub has_moved_columns: bool,
    /// The rows, by unique key.
    pub rows: BTreeMap<Vec<String>, Row>,
    /// The unique key of the row that last had each id. The id is a second unique key.
    ids: BTreeMap<String, Vec<String>>,
}

impl Table {
    pub fn new(schema: &'static Schema) -> Self {
        Self { schema, columns: None, has_moved_columns: false, rows: BTreeMap::new(), ids: BTreeMap::new() }
    }

    pub fn insert(&mut self, statement: &Statement) -> Result<(), String> {
        let insert = Insert::parse(statement)?;
        let columns = match (&insert.columns[..], &self.columns) {
            ([], _) if self.has_moved_columns => {
                return Err(format!("the columns of {} were moved", self.schema.name));
            }
            ([], Some(defined)) => defined.clone(),
            ([], None) => self.schema.usual_columns(insert.width()),
            (listed, _) => listed.into(),
        };
        let on_duplicate = insert.on_duplicate;
        insert.into_rows(self.schema, &columns)?.into_iter().try_for_each(|row| self.add(row, on_duplicate))
    }

    /// Applies an `UPDATE` or a `DELETE`.
    pub fn change(&mut self, statement: &Statement) -> Result<(), String> {
        // Scripts often delete rows before inserting them, with conditions that `Change` cannot parse.
        if self.rows.is_empty() {
            return Ok(());
        }
        let (change, mut selected) = (Change::parse(self.schema, statement)?, Vec::new());
        for (key, row) in &self.rows {
            selected.extend(change.selects(row)?.then(|| key.clone()));
        }
        let selected: Vec<_> = selected.iter().filter_map(|key| self.rows.remove(key)).collect();
        for row in selected {
            change.apply(row)?.map(|row| self.add(row, OnDuplicate::Refuse)).transpose()?;
        }
        Ok(())
    }

    fn add(&mut self, row: Row, on_duplicate: OnDuplicate) -> Result<(), String> {
        let key: Vec<String> = self.schema.unique.iter().map(|column| row.text(column).into()).collect();
        let id = row.text("id");
        let has_id = |other: &&Vec<String>| {
            **other != key && self.rows.get(*other).is_some_and(|row| row.text("id") == id)
        };
        match (self.ids.get(id).filter(has_id), on_duplicate) {
            (Some(other), OnDuplicate::Replace) => _ = self.rows.remove(other),
            (Some(_), OnDuplicate::Ignore) => return Ok(()),
            (Some(_), OnDuplicate::Update) => return Err(UPDATES_DUPLICATE.into()),
            _ => {}
        }
        // For these values MySQL generates the id.
        if !["", "0"].contains(&id) {
            self.ids.insert(id.into(), key.clone());
        }
        match self.rows.entry(key) {
            Entry::Vacant(place) => _ = place.insert(row),
            Entry::Occupied(mut known) if on_duplicate == OnDuplicate::Replace => _ = known.insert(row),
            Entry::Occupied(_) if on_duplicate == OnDuplicate::Update => return Err(UPDATES_DUPLICATE.into()),
            Entry::Occupied(known)
                if on_duplicate == OnDuplicate::Ignore || known.get().has_values_of(&row) => {}
            Entry::Occupied(known) => {
                let (key, first) = (known.key().join("/"), known.get().line);
                return Err(format!("{} has had {key:.400} since line {first}", self.schema.name));
            }
        }
        Ok(())
    }
}
