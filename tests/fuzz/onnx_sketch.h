// Writes an ONNX file from a sketch: a line of words that stays a valid file under most mutations.
//
//   21            the opset
//   x:1,n,4       an input: its name, ONNX's number for its type, and its sizes
//   w:7,2=0,-1    an initializer, whose values repeat
//   e:1,2&0,8     one that has an offset and a length in the external file
//   >y:1          an output
//   y,z=Op:x,w    a node; the operator may be ml/Op or ms/Op
//   .pads=I1,2    an attribute of the last node. The letter is as in Operator, or r for a
//   reference. {F:a,b>c  }   the nodes between these are the function F
#pragma once

#include "proto/buffer.h"

void onnx_sketch(Buffer *file, const char *sketch, size_t size);
