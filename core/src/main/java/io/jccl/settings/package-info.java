/** Defines and parses the settings, in one table. */
package io.jccl.settings;
