/* Usage: open_many COUNT [pairs] opens that many ports or pairs, and exits with 1 when one fails. */
#include <infiniband/mad.h>

int main(int argc, char **argv)
{
	for (int count = atoi(argv[1]); count; count--)
		if (argc > 2 ? !mad_rpc_open_port2(NULL, 0, NULL, 0, 0) : !mad_rpc_open_port(NULL, 0, NULL, 0))
			return 1;
	return 0;
}
