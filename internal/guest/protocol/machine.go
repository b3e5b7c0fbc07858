package protocol

// What a guest finds when it boots.
const (
	// RootDisk is the read-only image, in erofs.
	RootDisk = "/dev/vda"
	// ScratchDisk is the sandbox's writable disk, in ext4.
	ScratchDisk = "/dev/vdb"
	// ModulesDisk holds the kernel's modules, in erofs.
	ModulesDisk = "/dev/vdc"
	// BootModulesDir, in the initramfs, holds the modules to load, in name order.
	BootModulesDir = "/modules"
)
