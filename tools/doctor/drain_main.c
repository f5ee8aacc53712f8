/* drain_main.c - ddp-drain: ddp-doctor drain, for callers that can pass no argument. */
#include "tools/doctor/command.h"

int main(int argc, char **argv)
{
    catalogue_reader = READER_ADMINISTRATOR;
    return doctor_drain(argc, argv);
}
