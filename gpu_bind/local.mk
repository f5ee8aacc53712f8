noinst_LTLIBRARIES += gpu_bind/libgpu_bind.la
gpu_bind_libgpu_bind_la_SOURCES = \
	gpu_bind/assign.c \
	gpu_bind/assign_cpus.c \
	gpu_bind/assign_gpus.c \
	gpu_bind/cpuset.c \
	gpu_bind/machine.c \
	gpu_bind/model.c \
	gpu_bind/place.c \
	gpu_bind/transport.c \
	gpu_bind/vendors.c
