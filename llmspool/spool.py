"""What a process needs to act on the spool. The verbs take it as their first argument."""

from llmspool.content.store import Stores
from llmspool.db.database import Database
from llmspool.deliveries.guard import AddressGuard
from llmspool.deliveries.kind import Deliveries
from llmspool.kafka.topics import Topics
from llmspool.settings import Settings
from llmspool.tasks.kind import Tasks


class Spool:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.db = Database(settings)
        self.topics = Topics(settings)
        self.stores = Stores(settings)
        self.guard = AddressGuard(settings.webhook_allow)
        self.deliveries = Deliveries(settings, self.topics)
        self.tasks = Tasks(settings, self.topics)
        self.kinds = (self.tasks, self.deliveries)
