/*
 * Old programs include this file. All that it once declared is in mad.h.
 *
 * SPDX-License-Identifier: MIT
 */
