#!/usr/bin/env bash
# Fetches the servers that tests need and Debian does not package into the
# user's cache, where package integration/service looks for them.
set -euo pipefail

kafka_version=4.4.0    # also in service/kafka.go
mongodb_version=8.0.23 # also in service/mongodb.go

case "$(uname)" in
Darwin) cache="$HOME/Library/Caches/penstock" ;;
*) cache="${XDG_CACHE_HOME:-$HOME/.cache}/penstock" ;;
esac
kafka="$cache/kafka-$kafka_version"
mongodb="$cache/mongodb-$mongodb_version"

if "$mongodb/bin/mongod" --version >/dev/null 2>&1; then
	echo "MongoDB $mongodb_version is in $mongodb"
elif command -v micromamba >/dev/null; then
	rm -rf "$mongodb"
	micromamba create --quiet --yes --prefix "$mongodb" --override-channels --channel conda-forge "mongodb=$mongodb_version"
else
	echo "fetching MongoDB needs micromamba, so its tests will skip" >&2
fi

if [[ -d $kafka ]]; then
	echo "Kafka $kafka_version is in $kafka"
	exit
fi
if ! command -v mvn >/dev/null; then
	echo "fetching Kafka needs Maven and Java 17 or later (Debian: maven)" >&2
	exit 1
fi

mkdir -p "$cache"
work=$(mktemp -d "$cache/fetch.XXXXXX")
trap 'rm -rf "$work"' EXIT

cat >"$work/pom.xml" <<POM
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>penstock</groupId>
  <artifactId>services</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka_2.13</artifactId>
      <version>$kafka_version</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
POM
mvn --batch-mode --quiet --file "$work/pom.xml" \
	org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies \
	-DincludeScope=runtime -DoutputDirectory="$work/jars"

# The folder appears whole or not at all, so an interrupted fetch starts over.
[[ -d $kafka ]] || mv "$work/jars" "$kafka"
echo "fetched Kafka $kafka_version into $kafka"
