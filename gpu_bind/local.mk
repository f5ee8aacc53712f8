preflight_libpreflight_la_SOURCES += \
	gpu_bind/cpu_bits.c gpu_bind/cpu_bits.h \
	gpu_bind/deal.c gpu_bind/deal.h gpu_bind/deal_cpus.c gpu_bind/deal_gpus.c \
	gpu_bind/machine.c gpu_bind/machine.h \
	gpu_bind/model.c gpu_bind/model.h \
	gpu_bind/place.c gpu_bind/place.h \
	gpu_bind/transport.c gpu_bind/transport.h
