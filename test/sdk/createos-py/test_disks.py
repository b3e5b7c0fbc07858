import createos as c
from helpers import SHAPE, refused

CONFIG = c.DiskConfig("results", "http://203.0.113.91")  # it is empty


def test_disks(client, sandbox):
    disk = client.disks.create(c.DiskCreateRequest("data", config=CONFIG, credentials=c.DiskCredentials("a", "s")))
    assert (disk.kind, disk.config) == (c.DiskKind.S3, CONFIG)
    assert client.disks.list() == [client.disks.get("data")] == [disk]
    assert client.disks.rotate_credentials("data", c.DiskCredentials("b", "s")) == disk
    with refused(404, "no disk"):
        client.create_sandbox(c.CreateSandboxRequest(shape=SHAPE, disks=[c.DiskAttachment("none", "/mnt/data")]))

    sandbox.attach_disk(c.AttachDiskOptions("data", "/mnt/data", "runs"))
    mounted = c.SandboxDisk(disk.id, "data", disk.kind, CONFIG, "/mnt/data", "runs", c.DiskMountStatus.MOUNTED)
    assert sandbox.list_disks() == [mounted]
    with refused(409, "is attached"):
        client.disks.delete("data")
    assert sandbox.detach_disk(c.DetachDiskOptions("data", "/mnt/data")) is True
    assert client.disks.delete("data") is True
