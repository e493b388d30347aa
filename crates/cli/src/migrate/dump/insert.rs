//! The rows of one `INSERT` or `REPLACE`.

use itertools::Itertools;
use sqlparser::ast;
use sqlparser::ast::{Expr, SetExpr};

use super::row::Row;
use super::schema::Schema;
use super::sql;
use super::statements::Statement;

pub struct Insert {
    /// Empty if the statement has no column list.
    pub columns: Vec<String>,
    pub on_duplicate: OnDuplicate,
    line: usize,
    rows: Vec<Vec<Expr>>,
    /// The same rows with each CRLF of the file kept, if it has any.
    rows_with_crlf: Vec<Vec<Expr>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnDuplicate {
    Refuse,
    Ignore,
    Replace,
    Update,
}

impl Insert {
    pub fn parse(statement: &Statement) -> Result<Self, String> {
        let insert = Self::of(sql::parse(statement)?, statement.line)?;
        let with_crlf =
            sql::parse_with_crlf(statement).and_then(|parsed| Self::of(parsed, statement.line).ok());
        let rows_with_crlf = with_crlf.map(|insert| insert.rows).unwrap_or_default();
        Ok(Self { rows_with_crlf, ..insert })
    }

    fn of(parsed: ast::Statement, line: usize) -> Result<Self, String> {
        let ast::Statement::Insert(insert) = parsed else {
            return Err("it is no insert".into());
        };
        let on_duplicate = match &insert {
            ast::Insert { replace_into: true, .. } => OnDuplicate::Replace,
            ast::Insert { on: Some(_), .. } => OnDuplicate::Update,
            ast::Insert { ignore: true, .. } => OnDuplicate::Ignore,
            _ => OnDuplicate::Refuse,
        };
        let (columns, rows) = match insert.source.map(|query| *query.body) {
            Some(SetExpr::Values(values)) => (
                insert.columns.iter().map(sql::column_name).collect(),
                values.rows.into_iter().map(|row| row.content).collect(),
            ),
            Some(_) => return Err("it takes its rows from a query".into()),
            None => {
                let (columns, row) =
                    insert.assignments.into_iter().map(|one| (sql::assigned(&one.target), one.value)).unzip();
                (columns, vec![row])
            }
        };
        Ok(Self { columns, on_duplicate, line, rows, rows_with_crlf: Vec::new() })
    }

    pub fn width(&self) -> usize {
        self.rows.first().map_or(0, Vec::len)
    }

    pub fn into_rows(self, schema: &Schema, columns: &[String]) -> Result<Vec<Row>, String> {
        let columns = columns.iter().map(|name| schema.column(name)).collect_vec();
        if let Some(missing) = schema.required.iter().find(|column| !columns.contains(&Some(column))) {
            return Err(format!("it gives {} no {missing}, so that is not the table of Nacos", schema.name));
        }
        let row = |values: Vec<Expr>| {
            if values.len() != columns.len() {
                return Err(format!(
                    "a row has {} values, and {} has {} columns",
                    values.len(),
                    schema.name,
                    columns.len()
                ));
            }
            let mut row = Row::new(self.line);
            for (column, value) in columns.iter().zip(&values) {
                column.map(|column| row.set(column, sql::literal(value))).transpose()?;
            }
            Ok(row)
        };
        // Some tools write CRLF within content unescaped. The stored md5 shows whether to keep it.
        let mut with_crlf = self.rows_with_crlf.into_iter().map(row);
        let either = |values| {
            with_crlf
                .next()
                .and_then(Result::ok)
                .filter(Row::matches_stored_md5)
                .map_or_else(|| row(values), Ok)
        };
        self.rows.into_iter().map(either).collect()
    }
}
