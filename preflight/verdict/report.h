#include "findings/report.h"
