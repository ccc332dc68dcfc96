/*
 * Shows the real libibumad one adapter, SYSFS_ADAPTER. Link sysfs.c, and compile it with SYSFS_ROOT
 * set to the folder that beds/sysfs.py fills.
 */
#ifndef SYSFS_H
#define SYSFS_H

#define SYSFS_ADAPTER "model0"

/* The program defines this. It returns the descriptor that libibumad gets for the adapter's port. */
int open_umad_device(void);

#endif
