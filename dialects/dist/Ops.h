// The operations of the dist dialect.

#ifndef RADDLE_DIALECTS_DIST_OPS_H
#define RADDLE_DIALECTS_DIST_OPS_H

#include "dialects/dist/Mesh.h"
#include "dialects/graph/Ops.h"

#define GET_OP_CLASSES
#include "dialects/dist/Ops.h.inc"

#endif // RADDLE_DIALECTS_DIST_OPS_H
