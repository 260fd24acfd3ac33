// Package kafka is the sink for Apache Kafka, on librdkafka's idempotent
// producer. A build without cgo compiles, and reports Kafka as unavailable.
package kafka
