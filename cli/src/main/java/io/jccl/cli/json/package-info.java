/** Serializes JSON in the style that all commands share. */
package io.jccl.cli.json;
