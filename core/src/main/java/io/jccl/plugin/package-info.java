/** Finds NCCL's network plug-ins, and carries the bytes of links through one. */
package io.jccl.plugin;
