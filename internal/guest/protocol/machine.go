package protocol

// What a guest finds when it boots.
const (
	// RootDisk is the read-only image. See RootLayers.
	RootDisk = "/dev/vda"
	// ScratchDisk is the sandbox's writable disk, in ext4.
	ScratchDisk = "/dev/vdb"
	// ModulesDisk holds the kernel's modules, in erofs.
	ModulesDisk = "/dev/vdc"
	// VsockPort is where the agent listens, if it has vsock and not a serial port.
	VsockPort = 52
	// Every guest has the same addresses, so that a copy is never readdressed. The range
	// is one that RFC 7335 keeps for translation within a host. The gateway is the resolver too.
	GuestMAC       = "02:6d:66:00:00:02"
	GatewayMAC     = "02:6d:66:00:00:01"
	GuestAddress   = "192.0.0.2"
	GatewayAddress = "192.0.0.1"
	GuestPrefix    = GuestAddress + "/29"
	// PrivateDomain has the names of sandboxes on private networks.
	PrivateDomain = "fc.local"
	// ResolvConf is the guest's /etc/resolv.conf.
	ResolvConf = "nameserver " + GatewayAddress + "\nsearch " + PrivateDomain + "\n"
	// BootModulesDir, in the initramfs, holds the modules to load, in name order.
	BootModulesDir = "/modules"
)
