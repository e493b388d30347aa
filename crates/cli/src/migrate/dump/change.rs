//! An `UPDATE` or a `DELETE`, as hand-written setup scripts have after their inserts.

use itertools::Itertools;
use model::config::Content;
use sqlparser::ast;
use sqlparser::ast::{BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Value};

use super::row::Row;
use super::schema::Schema;
use super::sql;
use super::statements::Statement;

const TOO_COMPLEX: &str =
    "of a change, only conditions with = and AND are read, and only values, REPLACE and CONCAT";

pub struct Change {
    schema: &'static Schema,
    /// Columns, each with the value that it must have.
    conditions: Vec<(&'static str, String)>,
    /// `None` for a `DELETE`.
    assignments: Option<Vec<(&'static str, Expr)>>,
}

impl Change {
    pub fn parse(schema: &'static Schema, statement: &Statement) -> Result<Self, String> {
        let (selection, assignments) = match sql::parse(statement)? {
            ast::Statement::Update(update) if update.limit.is_none() && update.table.joins.is_empty() => {
                let read = update
                    .assignments
                    .into_iter()
                    .filter_map(|one| Some((schema.column(&sql::assigned(&one.target))?, one.value)));
                (update.selection, Some(read.collect()))
            }
            ast::Statement::Delete(delete)
                if delete.limit.is_none() && delete.using.is_none() && delete.tables.is_empty() =>
            {
                (delete.selection, None)
            }
            _ => return Err(TOO_COMPLEX.into()),
        };
        let (mut parts, mut conditions) = (Vec::from_iter(selection), Vec::new());
        while let Some(part) = parts.pop() {
            match part {
                Expr::Nested(inner) => parts.push(*inner),
                Expr::BinaryOp { left, op: BinaryOperator::And, right } => parts.extend([*left, *right]),
                Expr::BinaryOp { left, op: BinaryOperator::Eq, right } if !is_null(&right) => {
                    conditions.push(column(schema, &left).zip(sql::literal(&right)).ok_or(TOO_COMPLEX)?);
                }
                _ => return Err(TOO_COMPLEX.into()),
            }
        }
        Ok(Self { schema, conditions, assignments })
    }

    pub fn selects(&self, row: &Row) -> Result<bool, String> {
        let is_unknown = |column: &str| column == "id" && row.text(column).is_empty();
        let may_match =
            self.conditions.iter().all(|(column, value)| is_unknown(column) || row.text(column) == value);
        if may_match && self.conditions.iter().any(|(column, _)| is_unknown(column)) {
            return Err(format!("it goes by the id, which line {} leaves to MySQL", row.line));
        }
        Ok(may_match)
    }

    /// Returns a selected row after the change, or `None` if it is deleted.
    pub fn apply(&self, mut row: Row) -> Result<Option<Row>, String> {
        let Some(assignments) = &self.assignments else { return Ok(None) };
        for (column, value) in assignments {
            row.set(column, self.evaluate(value, &row))?;
        }
        Ok(Some(row))
    }

    fn evaluate(&self, value: &Expr, row: &Row) -> Option<String> {
        let Expr::Function(function) = value else {
            return column(self.schema, value)
                .map(|column| row.text(column).into())
                .or_else(|| sql::literal(value));
        };
        let FunctionArguments::List(list) = &function.args else { return None };
        let arguments = list.args.iter().map(|argument| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) if !is_null(value) => {
                self.evaluate(value, row)
            }
            _ => None,
        });
        let arguments: Vec<_> = arguments.collect::<Option<_>>()?;
        // Without a limit, `CONCAT` or `REPLACE` could double a value's size with each statement.
        let fits = |bytes: usize| bytes <= Content::BYTES_MAX;
        match (sql::column_name(&function.name).to_ascii_uppercase().as_str(), &arguments[..]) {
            ("CONCAT", parts) if fits(parts.iter().map(String::len).sum()) => Some(parts.iter().join("")),
            ("REPLACE", [text, old, new])
                if !old.is_empty() && fits(text.matches(old).count() * new.len()) =>
            {
                Some(text.replace(old, new))
            }
            _ => None,
        }
    }
}

fn column(schema: &Schema, value: &Expr) -> Option<&'static str> {
    if let Expr::Identifier(name) = value { schema.column(&name.value) } else { None }
}

fn is_null(value: &Expr) -> bool {
    matches!(value, Expr::Value(value) if value.value == Value::Null)
}
