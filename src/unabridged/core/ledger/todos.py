"""The agent's todo list, as its tool last left it."""

from dataclasses import dataclass

from unabridged.core.ledger.facts import Todos

_SETTLED = ("completed", "done", "cancelled", "canceled", "deleted")


@dataclass(slots=True)
class Task:
    id: str
    text: str
    first: int
    status: str = "pending"
    priority: str = ""
    closed: int = 0


class TodoList:
    def __init__(self) -> None:
        self.tasks: dict[str, Task] = {}
        self.updated = 0

    def add(self, number: int, fact: Todos) -> None:
        earlier = self.tasks
        if fact.whole:
            self.tasks = {}
        for position, item in enumerate(fact.items, 1):
            key = item.text if fact.whole else item.id
            if key not in earlier and not item.text:
                continue
            task = earlier.get(key) or Task(f"todo-m{number}-{position}", item.text, number)
            task.text = item.text or task.text
            task.status = item.status or task.status
            task.priority = item.priority or task.priority
            task.closed = (task.closed or number) if task.status in _SETTLED else 0
            self.tasks[key] = task
        self.updated = number

    @property
    def open(self) -> list[Task]:
        return [task for task in self.tasks.values() if not task.closed]

    @property
    def done(self) -> list[Task]:
        return [task for task in self.tasks.values() if task.status in ("completed", "done")]
