/** Defines each algorithm as data: the steps in which a rank sends, receives and reduces. */
package io.jccl.schedule;
