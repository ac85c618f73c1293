import os
import sys

from dbos import DBOSClient

client = DBOSClient(system_database_url=os.environ["DATABASE_URL"])
client.enqueue({"queue_name": "charges", "workflow_name": "charge"}, sys.argv[1])
client.destroy()
