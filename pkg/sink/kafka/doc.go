// Package kafka is the sink for Apache Kafka, on librdkafka's idempotent
// producer. It also makes the consumers of Kafka inputs, which connect the same
// way. A build without cgo compiles, and reports Kafka as unavailable.
package kafka
