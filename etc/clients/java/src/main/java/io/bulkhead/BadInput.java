package io.bulkhead;

/** Throw it under a lease or in a worker for a caller's own fault, which the pool's breaker should not count. */
public class BadInput extends IllegalArgumentException {
  private static final long serialVersionUID = 1;

  public BadInput(String message) {
    super(message);
  }
}
