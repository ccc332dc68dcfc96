# These Debian packages are for the test beds that boot a real kernel.

GUEST_PACKAGES := qemu-system-x86 cpio iproute2 libelf1 systemd
TEST_PACKAGES += $(GUEST_PACKAGES)
