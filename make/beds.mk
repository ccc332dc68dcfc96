# What the test beds with a real kernel need.

GUEST_PACKAGES := qemu-system-x86 cpio iproute2 libelf1
TEST_PACKAGES += $(GUEST_PACKAGES)
