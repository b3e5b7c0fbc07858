import pytest
from mayfly_sandbox import ConflictError, InvalidError, NotFoundError

ENDPOINT = "http://203.0.113.91"  # an empty bucket


def test_disks(client, box, unique):
    disk = client.disks.create(unique, bucket="results", endpoint=ENDPOINT, access_key="a", secret_key="s")
    assert disk.config.endpoint == ENDPOINT
    assert client.disks.list() == [client.disks.get(unique)] == [disk]
    with pytest.raises(InvalidError, match="InvalidAccessKeyId"):
        client.disks.rotate(unique, access_key="wrong", secret_key="s")
    assert client.disks.rotate(unique, access_key="b", secret_key="s") == disk
    with pytest.raises(InvalidError, match="the system's"):
        client.create(disks=[{"disk_id": unique, "mount_path": "/etc"}])

    attached = box.attach_disk(unique, "/mnt/a b", sub_path="runs")
    assert attached.mount_status == "error"
    assert "egress rules deny" in attached.mount_error
    assert [(m.disk_id, m.mount_path, m.sub_path) for m in box.disks()] == [(disk.id, "/mnt/a b", "runs")]
    with pytest.raises(ConflictError):
        client.disks.delete(unique)
    box.detach_disk(unique, "/mnt/a b")
    client.disks.delete(unique)
    with pytest.raises(NotFoundError):
        client.disks.get(unique)
