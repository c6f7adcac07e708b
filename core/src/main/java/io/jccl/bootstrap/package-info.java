/** Lets ranks find and authenticate each other during init. */
package io.jccl.bootstrap;
