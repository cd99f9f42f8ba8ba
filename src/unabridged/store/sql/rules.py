"""The rules of each project."""

from dataclasses import replace

from unabridged.core.model.rules import Rule
from unabridged.store.sql.database import Database

_COLUMNS = "project, words, created, session, message"


class SqlRules:
    def __init__(self, database: Database) -> None:
        self.database = database

    def of(self, project: str) -> list[Rule]:
        sql = f"SELECT {_COLUMNS}, number FROM rules WHERE project = ? ORDER BY created, number"
        return [Rule(*row) for row in self.database.rows(sql, project)]

    def projects(self) -> list[str]:
        return sorted(name for (name,) in self.database.rows("SELECT DISTINCT project FROM rules"))

    def add(self, rule: Rule) -> Rule:
        with self.database.transaction():
            self.database.lock("rules")
            kept = self.of(rule.project)
            if same := next((each for each in kept if each.words == rule.words), None):
                if same.created > rule.created or same == replace(rule, number=same.number):
                    return same
                self.drop(same.project, same.number)
            values = rule.project, rule.words, rule.created, rule.session, rule.message
            ((number,),) = self.database.insert("rules", _COLUMNS, [values], "RETURNING number")
            return replace(rule, number=number)

    def drop(self, project: str, number: int) -> None:
        self.database.rows("DELETE FROM rules WHERE project = ? AND number = ?", project, number)
