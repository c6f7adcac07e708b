/** Makes and accepts authenticated TCP connections, and frames the messages on them. */
package io.jccl.net;
