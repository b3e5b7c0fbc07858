"""Put two agents on a private network, where they reach each other by name, and nothing else."""

import uuid

from mayfly_sandbox import Mayfly

suffix = uuid.uuid4().hex[:8]

with Mayfly() as client:
    team = client.networks.create(f"team-{suffix}")
    try:
        with (
            client.sandbox(name=f"planner-{suffix}", networks=[team.id], egress=["@none"]) as planner,
            client.sandbox(networks=[team.id], egress=["@none"]) as worker,
        ):
            planner.files.write("/srv/plan", "count the mayflies")
            planner.exec(["busybox", "httpd", "-p", "8000", "-h", "/srv"], check=True)

            plan = worker.exec(["curl", "-fsS", f"http://{planner.info.name}:8000/plan"], check=True).stdout
            assert plan == "count the mayflies"
            print("the worker was told to", plan)
    finally:
        client.networks.delete(team.id)
