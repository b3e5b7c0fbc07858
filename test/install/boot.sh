#!/bin/bash
# In a machine whose copy is the disk /disk/root: boots that, to run service.sh.
set -eu
# As in test/kvm: one CPU, which offers KVM, and a periodic tick.
exec timeout 40m qemu-system-x86_64 -nodefaults -display none -serial stdio -no-reboot -machine q35 -accel tcg,tb-size=512 -cpu EPYC,+svm,+npt,check=off -m 4G \
	-drive if=virtio,format=raw,file=/disk/root,cache=unsafe -kernel /vmlinuz -initrd /initrd.img \
	-append 'root=/dev/vda rw console=ttyS0 quiet loglevel=3 panic=-1 mitigations=off cryptomgr.notests nohz=off highres=off systemd.show_status=error
		systemd.mask=serial-getty@ttyS0.service systemd.unit=multi-user.target systemd.wants=kernel-command-line.service
		systemd.run="/bin/bash /srv/dist/service.sh" systemd.run_success_action=poweroff-force systemd.run_failure_action=poweroff-force'
