/* Reads texts, each ended by a zero byte, and prints the route that str2drpath() makes of each. */
#define _GNU_SOURCE
#include "probe.h"

int main(void)
{
	char *text = NULL;
	for (size_t room; getdelim(&text, &room, 0, stdin) > 0; putchar('\n')) {
		ib_dr_path_t path;
		for (int i = 0, hops = str2drpath(&path, text, 0, 0); i <= hops; i++)
			printf("%d ", path.p[i]);
	}
	return 0;
}
