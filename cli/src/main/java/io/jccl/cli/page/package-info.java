/** Renders the result of {@code jccl explain} as an HTML page with plots. */
package io.jccl.cli.page;
