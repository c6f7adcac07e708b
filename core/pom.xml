<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>io.jccl</groupId>
    <artifactId>jccl-parent</artifactId>
    <version>0.1.0</version>
  </parent>
  <artifactId>jccl</artifactId>
  <description>The library: one jar with no run-time dependency.</description>

  <properties>
    <emulator.folder>${project.basedir}/../emulator/target</emulator.folder>
    <emulator.phase>test</emulator.phase>
    <!-- The library's own tests run as programs do: with C2 and the vector kernels. -->
    <jccl.jit>--add-modules jdk.incubator.vector -XX:+UseParallelGC -Xmn512m</jccl.jit>
  </properties>

  <dependencies>
    <dependency>
      <groupId>com.tngtech.archunit</groupId>
      <artifactId>archunit</artifactId>
      <version>1.5.1</version>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <build>
    <finalName>jccl</finalName>
    <resources>
      <resource>
        <directory>src/main/resources</directory>
      </resource>
      <resource>
        <directory>src/main/filtered</directory>
        <filtering>true</filtering>
      </resource>
    </resources>
  </build>

  <profiles>
    <!-- Runs the GPU tests on the CPU, once `make emulator` has built that. -->
    <profile>
      <id>emulator</id>
      <activation>
        <file>
          <exists>${basedir}/../emulator/target/built</exists>
        </file>
      </activation>
      <build>
        <plugins>
          <plugin>
            <artifactId>maven-surefire-plugin</artifactId>
            <executions>
              <execution>
                <id>emulator</id>
                <phase>${emulator.phase}</phase>
                <goals>
                  <goal>test</goal>
                </goals>
                <configuration>
                  <includes>
                    <include>io/jccl/cuda/*Test.java</include>
                    <include>io/jccl/cuda/abi/Gpu*Test.java</include>
                  </includes>
                  <excludesFile>${emulator.folder}/../excluded-tests.txt</excludesFile>
                  <argLine>${jccl.quick} --enable-native-access=ALL-UNNAMED</argLine>
                  <reportNameSuffix>emulator</reportNameSuffix>
                  <environmentVariables>
                    <LD_LIBRARY_PATH>${emulator.folder}</LD_LIBRARY_PATH>
                    <!-- A new build of the emulator empties its cache. -->
                    <JCCL_CACHE_DIR>${emulator.folder}/cache/jccl</JCCL_CACHE_DIR>
                  </environmentVariables>
                </configuration>
              </execution>
            </executions>
          </plugin>
        </plugins>
      </build>
    </profile>
    <profile>
      <id>real-gpu</id>
      <activation>
        <file>
          <exists>/dev/nvidiactl</exists>
        </file>
      </activation>
      <properties>
        <emulator.phase>none</emulator.phase>
        <jccl.forks>1</jccl.forks> <!-- Processes would get the GPU in turns. -->
      </properties>
    </profile>
    <!-- Tests that -Dtest names would run twice. Ask for surefire:test@emulator instead. -->
    <profile>
      <id>named-tests</id>
      <activation>
        <property>
          <name>test</name>
        </property>
      </activation>
      <properties>
        <emulator.phase>none</emulator.phase>
      </properties>
    </profile>
  </profiles>
</project>
