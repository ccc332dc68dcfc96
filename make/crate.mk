# The tests of the ibmad crate make a git repository, and its benchmark reads peak memory with GNU time.
TEST_PACKAGES += git time
