/* listing.c - the GPUs that the driver shows, learnt without opening any. */
#include "probe/listing.h"

#define WIRE_OWNER struct listed_gpu
static WIRE_TYPE(gpu_type, WIRE(pci), WIRE(uuid), WIRE(name));
#undef WIRE_OWNER

#define WIRE_OWNER struct gpu_listing
WIRE_TYPE(gpu_listing_type, WIRE_NESTED_ARRAY(gpus, count, gpu_type), WIRE(error), WIRE(foreign),
          WIRE(broken));
#undef WIRE_OWNER
